// The exception that ends a Python program.
#pragma once

// From now on, records the exception that ends the program, if one does. It does nothing unless
// the calling thread holds the interpreter's lock.
void python_watch_exceptions(void);
