/* For the helper programs that the shim starts; see state/helper.h. */
#pragma once

/* Leaves the program's session, and closes all that it inherited: a pipe that we held would never
 * end. It keeps only the socket that came as stdin, and returns that. */
int detach(void);
