// Finds the secrets in a text: by the name before them, by their place in a URL, or by their shape.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct secret_search {
    const char *text, *previous;
    const char *url_end;     // of the URL that the search has last entered
    const char *start, *end; // of the secret that was last found
    bool p_is_password;      // a command has gone by that takes one with -p
};

// `previous` is the argument before the text on a command line, or NULL.
static inline struct secret_search secret_search_begin(const char *text, const char *previous) {
    return (struct secret_search){text, previous, text, text, text, false};
}

bool secret_find_next(struct secret_search *search);

bool takes_password_after_p(const char *word, size_t length);
