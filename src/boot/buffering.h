/* Standard output that is no terminal is buffered in blocks, which are lost when the job is cut
 * short. So C's stdout is made line-buffered when the library is loaded, before main can choose
 * otherwise. Fortran's runtimes already write each record to a pipe. */
#pragma once

/* Does the same for sys.stdout, if this process is a Python interpreter. */
void buffering_by_line_in_python(void);
