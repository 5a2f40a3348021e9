/* A library that does nothing. Its place among the loaded ones is all that matters; see
 * accelerator/detect.h. */
typedef int translation_unit_is_not_empty;
