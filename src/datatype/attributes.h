/* Attributes on datatypes. */
#pragma once

/* Predefined types are never freed, so the end of the last session does this. */
int discard_attributes_of_predefined_types(void);
