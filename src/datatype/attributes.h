/* Attributes on datatypes. */
#pragma once

/* Predefined types are never freed, so the end of the last session does this. */
int datatype_discard_predefined_attributes(void);
