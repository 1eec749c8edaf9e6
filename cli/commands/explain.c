#include "cli/common/cli.h"

#include "analyzers/rules/table.h"
#include "analyzers/text/text.h"

// A status of one library, in the major versions that give it that number.
struct status {
    enum library_id library;
    uint32_t majors;
    const char *name;
    int64_t value;
};

static GArray *all_statuses(void) {
    const struct api *api = api_built_in;
    GArray *statuses = g_array_new(FALSE, FALSE, sizeof(struct status));
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_number, NULL);
    g_autoptr(GHashTable) places = g_hash_table_new(hash_number, NULL);
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++) {
        const struct api_function *function = api_function(api, i);
        const struct api_type *type = api_type(api, function->result);
        if (type->kind != TYPE_STATUS ||
            !g_hash_table_add(seen, KEY((uint64_t)function->majors << 32 | function->library << 16 |
                                        function->result)))
            continue;
        for (uint32_t at = 0; at < type->count; at++) {
            const struct api_member *member = api_member(api, type->first + at);
            void *key = KEY((uint64_t)member->name << 32 | (uint32_t)member->value);
            if (!g_hash_table_contains(places, key)) {
                struct status status = {function->library, 0, api_string(api, member->name),
                                        member->value};
                g_hash_table_insert(places, key, KEY(statuses->len));
                g_array_append_val(statuses, status);
            }
            struct status *known = &g_array_index(statuses, struct status,
                                                  (uintptr_t)g_hash_table_lookup(places, key));
            // A library that borrows another's statuses came after it.
            if (function->library < known->library)
                *known = (struct status){function->library, 0, known->name, known->value};
            known->majors |= function->library == known->library ? function->majors : 0;
        }
    }
    return statuses;
}

static bool is_library(const char *word, const struct status *status) {
    if (!word ||
        (library_has(status->library, LIBRARY_CORE) && g_ascii_strcasecmp(word, "cuda") == 0))
        return true;
    FOR_EACH_LIBRARY (library)
        if (g_ascii_strcasecmp(word, library->name) == 0)
            return strcmp(library->status, api_library(status->library)->status) == 0;
    return false;
}

// Each page ends with the statuses that its rule is seen as, as globs in backquotes.
static bool page_lists(const struct rule *rule, const char *status) {
    const char *list = strstr(rule->page, "\nSeen as:");
    g_auto(GStrv) parts = g_strsplit(list ? list : "", "`", 0);
    for (guint i = 1; i < g_strv_length(parts); i += 2)
        if (g_pattern_match_simple(parts[i], status))
            return true;
    return false;
}

static void print_status(const struct status *status) {
    g_autoptr(GPtrArray) majors = g_ptr_array_new();
    for (unsigned major = 2; major < 32; major++)
        if (status->majors >> major & 1)
            g_ptr_array_add(majors, (void *)text_format("%u", major));
    printf("%s is %d in %s%s%s\n", status->name, (int)status->value,
           api_library(status->library)->title, majors->len ? " " : "",
           text_list(majors, majors->len));
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        const char *meaning = strstr(rule->page, "\n\n") + strlen("\n\n");
        if (page_lists(rule, status->name))
            printf("  may be %s: %.*s\n", rule->id, (int)strcspn(meaning, "\n"), meaning);
    }
}

// A pasted message may have the status's name, or the words at its end, as in "out of memory".
static bool is_mentioned(const char *message, const char *name) {
    const char *end = strstr(name, "_ERROR_") ? strstr(name, "_ERROR_") + strlen("_ERROR_") : "";
    const char *words =
        strchr(end, '_') ? g_strdelimit((char *)text_format("%s", end), "_", ' ') : name;
    return g_regex_match_simple(text_format("\\b(%s|%s)\\b", name, words), message,
                                G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool explain_status(const char *library, const char *word, const char *message) {
    g_autoptr(GArray) statuses = all_statuses();
    gint64 number;
    bool is_number = g_ascii_string_to_signed(word, 10, INT32_MIN, INT32_MAX, &number, NULL);
    bool is_found = false;
    for (unsigned i = 0; i < statuses->len; i++) {
        const struct status *status = &g_array_index(statuses, struct status, i);
        bool is_asked =
            is_number ? status->value == number : g_ascii_strcasecmp(word, status->name) == 0;
        if (message ? is_mentioned(message, status->name)
                    : is_asked && is_library(library, status)) {
            print_status(status);
            is_found = true;
        }
    }
    if (is_found)
        puts("\nOne status has many causes. To find yours: cutrace PROGRAM");
    return is_found;
}

int command_explain(int argc, char **argv) {
    parse_options(&argc, argv, "[RULE | STATUS | LIBRARY NUMBER]", (const GOptionEntry[]){{0}});
    g_autofree char *question = g_strstrip(g_strjoinv(" ", argv + 1));
    g_auto(GStrv) words = g_regex_split_simple("[\\s:]+", question, 0, 0);
    guint count = g_strv_length(words);
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        const char *meaning = strstr(rule->page, "\n\n") + strlen("\n\n");
        if (argc == 1)
            printf("%-19s %.*s\n", rule->id, (int)strcspn(meaning, "\n"), meaning);
        if (g_ascii_strcasecmp(g_strdelimit((char *)text_format("%s", question), "_ ", '-'),
                               rule->id) == 0 ||
            strstr(question, text_format("[%s]", rule->id))) {
            fputs(rule->page, stdout);
            return finish_command(NULL, 0);
        }
    }
    if (argc == 1 ||
        (count && count <= 2 &&
         explain_status(count == 2 ? words[0] : NULL, words[count - 1], NULL)) ||
        explain_status(NULL, "", question))
        return finish_command(NULL, 0);
    complain("%s is no rule or status; `cutrace explain` lists the rules, and `cutrace PROGRAM` "
             "finds the cause of a message",
             question);
    return finish_command(NULL, EXIT_USAGE);
}
