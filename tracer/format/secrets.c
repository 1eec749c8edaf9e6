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
    bool is_commit = word - search->text >= 5 && strncmp(word - 5, ".git@", 5) == 0;
    bool is_key =
        shape.hex_digits == length
            ? length >= SHORTEST_HEX_KEY && !is_in_path && !is_commit
            : shape.longest_run >= SHORTEST_RANDOM_RUN && shape.case_changes * 8 >= length;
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

static bool is_word(const char *start, const char *end, const char *word) {
    return (size_t)(end - start) == strlen(word) && is_spelled(start, word, strlen(word));
}

// A switch or a count.
static bool is_plain_setting(const char *start) {
    enum { LONGEST_COUNT = 3 };
    const char *end = word_end(start);
    bool is_whole = !*end || strchr(SPACES ",/)}", *end);
    return is_whole &&
           (is_word(start, end, "true") || is_word(start, end, "false") ||
            (end - start <= LONGEST_COUNT && start + strspn(start, "0123456789") == end));
}

// Up to its closing quote or bracket, or else to the first of `stops`.
static bool find_value(struct secret_search *search, const char *at, const char *stops) {
    at += strspn(at, " \t");
    at += strncmp(at, "\\\n", 2) == 0 ? 2 + strspn(at + 2, " \t") : 0;
    const char *literal = at + (*at && strchr("bfru", *at));
    const char *start = skip_quote(literal);
    if (*at == '[')
        return found(search, at + 1, at + strcspn(at, "]"));
    if (start == literal)
        return !is_plain_setting(at) && found(search, at, at + strcspn(at, stops));
    if (*start == start[-1] && start[1] == *start)
        start += 2;
    const char *end = start;
    while (*end && (*end != start[-1] || (end[-1] == '\\' && *literal != '\\')))
        end++;
    return found(search, start, end);
}

bool takes_password_after_p(const char *word, size_t length) {
    static const char *const commands[] = {"sshpass",   "login",   "mysql",
                                           "mysqldump", "mariadb", NULL};
    const char *slash = memrchr(word, '/', length);
    for (const char *const *command = commands; *command; command++)
        if (is_word(slash ? slash + 1 : word, word + length, *command))
            return true;
    return false;
}

// curl's -u takes NAME:PASSWORD, and docker's takes two numbers.
static bool find_login(struct secret_search *search, const char *value, const char *stops) {
    const char *user = skip_quote(value);
    const char *colon = word_end(user);
    return *colon == ':' && !is_digit(*user) && find_value(search, colon + 1, stops);
}

static bool find_after_option(struct secret_search *search, const char *name, const char *end,
                              const char *value, const char *stops) {
    if (is_word(name, end, "-u") || is_word(name, end, "--user"))
        return find_login(search, value, stops);
    if (search->p_is_password && is_word(name, end, "-p"))
        return find_value(search, value, stops);
    enum secrecy least = *name == '-' ? NAME_AMBIGUOUS : NAME_SECRET;
    if (search->previous && least == NAME_SECRET && value == search->text)
        least = NAME_SUGGESTIVE;
    else if (least == NAME_SECRET && strncmp(value, "of ", 3) == 0)
        return false;
    return strncmp(skip_quote(value), "--", 2) != 0 &&
           secrecy_of_name(name, (size_t)(end - name)) >= least && find_value(search, value, stops);
}

// -uNAME:PASSWORD, -pPASSWORD, and NAME:PASSWORD@HOST outside a URL.
static bool find_joined(struct secret_search *search, const char *word, const char *end) {
    if (search->p_is_password && end - word > 2 && strncmp(word, "-p", 2) == 0)
        return found(search, word + 2, word + strcspn(word, SPACES));
    if (strncmp(word, "-u", 2) == 0 && *end == ':')
        return find_login(search, word + 2, SPACES);
    if (is_word(word, end, "--user") && *end == '=')
        return find_login(search, end + 1, SPACES);
    const char *host = *end == ':' ? end + 1 + strcspn(end + 1, "@:/" SPACES QUOTES) : end;
    return *end == ':' && *host == '@' && strncmp(host, "@sha256:", 8) != 0 &&
           found(search, end + 1, host);
}

// NAME=VALUE, NAME: VALUE, 'NAME', 'VALUE' and --NAME VALUE.
static bool find_named(struct secret_search *search, const char *name, const char *end) {
    const char *at = skip_quote(end);
    bool is_quoted = at != end;
    at += is_quoted && *at == ']';
    const char *mark = at + strspn(at, " \t");
    bool is_file =
        (name > search->text && name[-1] == '/') || memmem(name, (size_t)(end - name), ".so", 3);
    const char *type_end = *mark == ':' ? word_end(mark + 1 + strspn(mark + 1, " ")) : mark;
    mark = strncmp(type_end, " = ", 3) == 0 ? type_end + 1 : mark;
    if (is_spelled(end, "%3d", 3) || (*end == '>' && name > search->text && name[-1] == '<'))
        return secrecy_of_name(name, (size_t)(end - name)) >= NAME_SUGGESTIVE &&
               find_value(search, end + (*end == '>' ? 1 : 3),
                          *end == '>' ? "<" SPACES : "&" SPACES QUOTES);
    if (*mark == '=') {
        // An argument or a variable has nothing after its value.
        const char *stops = name < search->url_end ? "&" SPACES QUOTES
                            : name == search->text ? ""
                            : is_file              ? "/" SPACES
                                                   : SPACES;
        return secrecy_of_name(name, (size_t)(end - name)) >= NAME_AMBIGUOUS &&
               find_value(search, mark + 1 + (mark[1] == '>'), stops);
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
        if (strncmp(end, "://", 3) == 0
                ? find_credentials(search, end + 3)
                : find_joined(search, word, end) || find_named(search, word, end))
            return true;
        search->p_is_password |= takes_password_after_p(word, (size_t)(end - word));
        name = word;
        name_end = end;
    }
    return false;
}
