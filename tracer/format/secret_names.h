// What the name of an option, a variable or a field says about its value.
#pragma once

#include <stddef.h>

enum secrecy {
    NAME_OF_DIGEST, // its value may look like a key, and is none
    NAME_HARMLESS,
    NAME_AMBIGUOUS,  // "pass" and "signature", which prose has too
    NAME_SUGGESTIVE, // ends in "token" or "key"
    NAME_SECRET,
};

enum secrecy secrecy_of_name(const char *name, size_t length);
