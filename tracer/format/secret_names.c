// A name is taken word by word, so max_new_tokens and mickey are harmless and apiKey is not.

#include "tracer/format/secret_names.h"

#include "tracer/format/ascii.h"

#include <string.h>

// Each list is words with a space after each. The first two also end longer words: PGPASSWORD.
static const char secret_endings[] =
    "secret secrets password passwords passwd passphrase credential credentials creds "
    "authorization apikey apikeys accesskey secretkey privatekey authkey bearer dbpass "
    "storepass keypass passin passout ";
static const char suggestive_endings[] = "token cookie ";
static const char suggestive_words[] = "key pwd pw auth oauth jwt pat dsn sas ";
static const char ambiguous_words[] = "pass sig signature ";
// One of these makes a secret of the next word, wherever in the name that stands.
static const char owners[] = "api access auth private secret ssh hf hub wandb github gh gitlab "
                             "session license master app account refresh db client ";
static const char owned_words[] = "token tokens key keys pass ";
// One of these makes the last word harmless.
static const char qualifiers[] =
    "pad eos bos unk sep cls mask per next stop start end first last special image new sort text "
    "label input output target cache metric column state forward backward two single second multi "
    "max min n num no use checkpoint placeholder initializer class ";
// A name that ends in one of these says where a secret is, or something else about it.
static const char attributes[] = "file path dir url type len length size so ";
// These add nothing to the word before them.
static const char fillers[] = "value val str string header ";
static const char digests[] = "revision rev commit sha hash checksum digest id uuid version ";

struct word {
    const char *start;
    size_t length;
};

static bool is_among(struct word word, const char *list, bool may_end) {
    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        size_t length = (size_t)(end - list);
        if ((may_end ? length <= word.length : length == word.length) &&
            is_spelled(word.start + word.length - length, list, length))
            return true;
    }
    return false;
}

// Words are parted by all that is no letter, and by a change of case: getAPIKey.
static struct word next_word(const char *at, const char *end) {
    while (at < end && !is_upper(*at) && !is_lower(*at))
        at++;
    const char *start = at;
    while (at < end && is_upper(*at))
        at++;
    if (at - start > 1 && at < end && is_lower(*at))
        return (struct word){start, (size_t)(at - 1 - start)};
    while (at < end && is_lower(*at))
        at++;
    return (struct word){start, (size_t)(at - start)};
}

enum secrecy secrecy_of_name(const char *name, size_t length) {
    const char *end = name + length;
    struct word before = {name, 0};
    struct word last = before;
    bool is_secret = false;
    // A compiler's definition.
    if (length > 2 && strncmp(name, "-D", 2) == 0)
        name += 2;
    for (struct word word; (word = next_word(name, end)).length; name = word.start + word.length) {
        if (last.length && is_among(word, fillers, false))
            continue;
        before = last;
        last = word;
        is_secret |= is_among(last, secret_endings, true) ||
                     (is_among(last, owned_words, false) && is_among(before, owners, false));
    }
    if (is_among(last, attributes, false))
        return NAME_HARMLESS;
    if (is_secret)
        return NAME_SECRET;
    if (is_among(last, digests, false))
        return NAME_OF_DIGEST;
    if (is_among(before, qualifiers, false))
        return NAME_HARMLESS;
    if (is_among(last, suggestive_endings, true) || is_among(last, suggestive_words, false))
        return NAME_SUGGESTIVE;
    return is_among(last, ambiguous_words, false) ? NAME_AMBIGUOUS : NAME_HARMLESS;
}
