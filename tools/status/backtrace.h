/* Takes the backtrace of another process's thread, as a debugger does. */
#ifndef TUTTI_TOOLS_STATUS_BACKTRACE_H
#define TUTTI_TOOLS_STATUS_BACKTRACE_H

/* Returns a new text with a line for each frame, or one that says why there is none. Returns NULL
 * if there is no memory. */
char *backtrace_of(int pid, int thread_id);

#endif
