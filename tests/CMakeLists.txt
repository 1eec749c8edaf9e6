# Programs that tests need and that use cutrace's own libraries. They are not installed.
add_executable(cut_trace EXCLUDE_FROM_ALL programs/cut_trace.c)
target_link_libraries(cut_trace PRIVATE analyzers)
add_custom_target(test_programs DEPENDS cut_trace)
