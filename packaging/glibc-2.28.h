// What the command and GLib use of later releases of glibc. Only the wheel is built with this.
#pragma once

#ifndef __ASSEMBLER__
const char *sigabbrev_np(int number);
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);
#endif
