// What `cutrace export --format ctf` runs. It is a program of its own so that only it needs
// libbabeltrace2.
// usage: export-ctf TRACE DIRECTORY

#include "analyzers/output/export/ctf/source.h"
#include "analyzers/text/text.h"
#include "tracer/read/trace.h"

#include <stdio.h>

enum { EXIT_USAGE = 2 };

static int fail(const char *otherwise) {
    const bt_error *error = bt_current_thread_take_error();
    fprintf(stderr, "cutrace: %s\n",
            text_safe(error && bt_error_get_cause_count(error)
                          ? bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0))
                          : otherwise));
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    char *problem = NULL;
    struct trace *trace = argc == 3 ? trace_open(argv[1], &problem) : NULL;
    if (!trace)
        return fail(problem ? problem : "use cutrace export --format ctf");
    const bt_plugin *plugin = NULL;
    // Only the system's plugins: those in a home directory or a variable could be anything.
    if (bt_plugin_find("ctf", BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin))
        return fail("babeltrace2's ctf plugin is missing; install babeltrace2");
    bt_graph *graph = bt_graph_create(0);
    bt_value *parameters = bt_value_map_create();
    const bt_component_source *source;
    const bt_component_sink *sink;
    bt_value_map_insert_string_entry(parameters, "path", argv[2]);
    bt_value_map_insert_bool_entry(parameters, "assume-single-trace", BT_TRUE);
    bt_value_map_insert_bool_entry(parameters, "quiet", BT_TRUE);
    if (bt_graph_add_source_component_with_initialize_method_data(
            graph, source_class(), "source", NULL, trace, BT_LOGGING_LEVEL_NONE, &source) ||
        bt_graph_add_sink_component(
            graph, bt_plugin_borrow_sink_component_class_by_name_const(plugin, "fs"), "sink",
            parameters, BT_LOGGING_LEVEL_NONE, &sink) ||
        bt_graph_connect_ports(graph,
                               bt_component_source_borrow_output_port_by_index_const(source, 0),
                               bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL) ||
        bt_graph_run(graph))
        return fail("the CTF trace could not be written");
    // The sink writes the metadata when it goes.
    bt_graph_put_ref(graph);
    FOR_EACH (const char, missing, trace->problems)
        fprintf(stderr, "cutrace: the trace is incomplete: %s\n", text_safe(missing));
    return 0;
}
