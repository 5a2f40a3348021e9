/* Standard output that is no terminal is buffered in blocks, which are lost when the job is cut
 * short. So C's stdout is made line-buffered when the library is loaded, before main can choose
 * otherwise. */
#pragma once

/* gfortran's runtime writes each record to a pipe, but to a file only if it finds this variable as
 * it is loaded. It looks at the first letter. Weft's agent sets it, and the library removes that
 * value again before main. */
#define GFORTRAN_VARIABLE "GFORTRAN_UNBUFFERED_PRECONNECTED"
#define GFORTRAN_WEFT_VALUE "yes-for-weft"

/* Does the same for sys.stdout, if this process is a Python interpreter. */
void line_buffering_for_python(void);
