// The pages of docs/rules, built in.
#pragma once

struct page {
    const char *rule, *markdown;
};

// Ends with one whose rule is NULL.
extern const struct page pages[];
