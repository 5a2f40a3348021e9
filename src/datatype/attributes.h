/* Attributes on datatypes. */
#pragma once

/* Nobody frees those types, so the end of the last session does this. */
int discard_attributes_of_predefined_types(void);
