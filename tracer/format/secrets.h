// Finds the secrets in a text: by the name before them, by their place in a URL, or by their shape.
#pragma once

#include <stdbool.h>

struct secret_search {
    const char *text, *previous;
    const char *url_end;     // of the URL that the search has last entered
    const char *start, *end; // of the secret that was last found
};

// `previous` is the argument before the text on a command line, or NULL.
static inline struct secret_search secret_search_begin(const char *text, const char *previous) {
    return (struct secret_search){text, previous, text, text, text};
}

bool secret_find_next(struct secret_search *search);
