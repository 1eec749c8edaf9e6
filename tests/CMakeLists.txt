# Programs that tests need and that use cutrace's own libraries. They are not installed.
add_custom_target(test_programs)
foreach(name cut_trace follow_trace plain_blocks round_trip)
  add_executable(${name} EXCLUDE_FROM_ALL programs/${name}.c)
  target_link_libraries(${name} PRIVATE analyzers write)
  add_dependencies(test_programs ${name})
endforeach()

# test_fuzz.py makes a build of its own for these, with clang and its sanitizers.
if(CUTRACE_FUZZERS)
  foreach(name trace device_code core_dump)
    add_executable(fuzz_${name} fuzz/${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE analyzers -fsanitize=fuzzer)
  endforeach()
  target_link_options(fuzz_trace PRIVATE LINKER:--wrap=description_load,--wrap=description_free)
endif()
