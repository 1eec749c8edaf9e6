#include "tracer/format/secrets.h"

#include "tracer/format/ascii.h"
#include "tracer/format/secret_names.h"

#include <string.h>

#define SPACES " \t\r\n"
#define QUOTES "'\"`"

enum { SHORTEST_TOKEN = 20, SHORTEST_RANDOM_RUN = 24, SHORTEST_HEX_KEY = 32 };

// How the tokens of Hugging Face, OpenAI, Anthropic, GitHub, GitLab, Slack, NVIDIA, AWS, Google,
// Weights & Biases, PyPI, npm, Replicate, Groq, Databricks, Docker and Stripe begin, and JWTs.
static const char *const token_prefixes[] = {
    "hf_",  "api_org_",    "sk-",       "ghp_",      "gho_",  "ghs_",   "ghu_",
    "ghr_", "github_pat_", "glpat-",    "xox",       "xapp-", "nvapi-", "AKIA",
    "ASIA", "AIza",        "ya29.",     "wandb_v1_", "pypi-", "npm_",   "r8_",
    "gsk_", "dapi",        "dckr_pat_", "sk_live_",  "eyJ",   NULL,
};

static bool is_in_word(char letter) {
    return is_alphanumeric(letter) || letter == '_' || letter == '-' || letter == '.';
}

static const char *word_end(const char *at) {
    while (is_in_word(*at))
        at++;
    return at;
}

static bool found(struct secret_search *search, const char *start, const char *end) {
    if (end > start) {
        search->start = start;
        search->end = end;
    }
    return end > start;
}

// What tells the output of a generator from a name that someone chose.
struct shape {
    size_t longest_run; // of letters and digits
    size_t case_changes, hex_digits;
    bool has_digit;
};

static struct shape shape_of(const char *start, const char *end) {
    struct shape shape = {0};
    size_t run = 0;
    for (const char *at = start; at < end; at++) {
        run = is_alphanumeric(*at) ? run + 1 : 0;
        shape.longest_run = run > shape.longest_run ? run : shape.longest_run;
        shape.case_changes += at > start && is_upper(*at) && is_lower(at[-1]);
        shape.hex_digits += is_digit(*at) || (*at >= 'a' && *at <= 'f');
        shape.has_digit |= is_digit(*at);
    }
    return shape;
}

static bool is_token(const char *start, const char *end) {
    enum { LONGEST_CHOSEN_WORD = 15, LOOKED_AT = 128 };
    for (const char *const *prefix = token_prefixes; *prefix; prefix++) {
        if (*start != **prefix || strncmp(start, *prefix, strlen(*prefix)) != 0)
            continue;
        struct shape shape = shape_of(start, end - start > LOOKED_AT ? start + LOOKED_AT : end);
        return shape.longest_run > LONGEST_CHOSEN_WORD || shape.case_changes > 2;
    }
    return false;
}

// It may follow an escape such as %3D or \n, or an option's letter.
static bool find_token(struct secret_search *search, const char *word, const char *end) {
    int before = word > search->text ? word[-1] : ' ';
    const char *unescaped = word + (before == '%' || *word == '-' ? 2 : before == '\\');
    for (const char *at = word; end - at >= SHORTEST_TOKEN; at++)
        if ((at == word || at == unescaped || !is_alphanumeric(at[-1])) && is_token(at, end))
            return found(search, at, end);
    return false;
}

// Files' names and mangled names look random too, and the diagnosis needs them.
static bool find_random(struct secret_search *search, const char *word, const char *end,
                        enum secrecy before) {
    size_t length = (size_t)(end - word);
    bool is_in_path = (word > search->text && word[-1] == '/') || *end == '/';
    if (length < SHORTEST_RANDOM_RUN || before == NAME_OF_DIGEST ||
        (is_in_path && word >= search->url_end) || memmem(word, length, "_Z", 2))
        return false;
    struct shape shape = shape_of(word, end);
    bool is_key = shape.hex_digits == length ? length >= SHORTEST_HEX_KEY && !is_in_path
                                             : shape.longest_run >= SHORTEST_RANDOM_RUN &&
                                                   shape.case_changes * 8 >= length;
    return is_key && shape.has_digit && found(search, word, end);
}

// A password may have a slash or an @ in it; a path with an @ has no colon before its first slash.
static bool find_credentials(struct secret_search *search, const char *start) {
    if (start >= search->url_end)
        search->url_end = start + strcspn(start, SPACES QUOTES);
    size_t host = strcspn(start, "/" SPACES QUOTES);
    size_t length = memchr(start, ':', host) ? (size_t)(search->url_end - start) : host;
    const char *at = memrchr(start, '@', length);
    return at && found(search, start, at);
}

static const char *skip_quote(const char *at) {
    const char *quote = at + strspn(at, "\\");
    return *quote && strchr(QUOTES, *quote) ? quote + 1 : at;
}

// Up to its closing quote, or else to the first of `stops`.
static bool find_value(struct secret_search *search, const char *at, const char *stops) {
    at += strspn(at, " \t");
    const char *literal = at + (*at && strchr("bfru", *at));
    const char *start = skip_quote(literal);
    if (start == literal)
        return found(search, at, at + strcspn(at, stops));
    const char *end = start;
    while (*end && (*end != start[-1] || (end[-1] == '\\' && *literal != '\\')))
        end++;
    return found(search, start, end);
}

static bool is_word(const char *start, const char *end, const char *word) {
    return (size_t)(end - start) == strlen(word) && is_spelled(start, word, strlen(word));
}

// curl's -u takes NAME:PASSWORD.
static bool find_after_option(struct secret_search *search, const char *name, const char *end,
                              const char *value, const char *stops) {
    const char *colon = word_end(skip_quote(value));
    if (is_word(name, end, "-u") || is_word(name, end, "--user"))
        return *colon == ':' && find_value(search, colon + 1, stops);
    enum secrecy least = *name == '-' ? NAME_AMBIGUOUS : NAME_SECRET;
    if (search->previous && least == NAME_SECRET && value == search->text)
        least = NAME_SUGGESTIVE;
    return strncmp(skip_quote(value), "--", 2) != 0 &&
           secrecy_of_name(name, (size_t)(end - name)) >= least && find_value(search, value, stops);
}

// NAME=VALUE, NAME: VALUE, 'NAME', 'VALUE' and --NAME VALUE.
static bool find_named(struct secret_search *search, const char *name, const char *end) {
    const char *at = skip_quote(end);
    bool is_quoted = at != end;
    at += is_quoted && *at == ']';
    const char *mark = at + strspn(at, " \t");
    bool is_file =
        (name > search->text && name[-1] == '/') || memmem(name, (size_t)(end - name), ".so", 3);
    if (*mark == '=') {
        // An argument or a variable has nothing after its value.
        const char *stops = name < search->url_end ? "&" SPACES QUOTES
                            : name == search->text ? ""
                            : is_file              ? "/" SPACES
                                                   : SPACES;
        return secrecy_of_name(name, (size_t)(end - name)) >= NAME_AMBIGUOUS &&
               find_value(search, mark + 1, stops);
    }
    if (is_file)
        return false;
    if (*mark == ',' ? is_quoted : *mark == ':' && mark[1] != ':')
        return secrecy_of_name(name, (size_t)(end - name)) >=
                   (is_quoted ? NAME_AMBIGUOUS : NAME_SUGGESTIVE) &&
               find_value(search, mark + 1, is_quoted ? ",)}]" : "\r\n" QUOTES);
    return mark != at && find_after_option(search, name, end, mark, SPACES);
}

bool secret_find_next(struct secret_search *search) {
    const char *name = search->previous;
    const char *name_end = name ? word_end(name) : NULL;
    name = name && !*name_end ? name : NULL;
    if (name && search->end == search->text &&
        find_after_option(search, name, name_end, search->text, ""))
        return true;
    for (const char *word = search->end, *end; *word; word = end) {
        end = word_end(word);
        if (end == word) {
            end++;
            continue;
        }
        if (is_word(word, end, "-----begin") && strstr(end, "PRIVATE KEY"))
            return found(search, word, word + strlen(word));
        if (end - word >= SHORTEST_TOKEN &&
            (find_token(search, word, end) ||
             find_random(search, word, end,
                         name ? secrecy_of_name(name, (size_t)(name_end - name)) : NAME_HARMLESS)))
            return true;
        if (strncmp(end, "://", 3) == 0 ? find_credentials(search, end + 3)
                                        : find_named(search, word, end))
            return true;
        name = word;
        name_end = end;
    }
    return false;
}
