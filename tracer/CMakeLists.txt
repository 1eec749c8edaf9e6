file(GLOB api_inputs CONFIGURE_DEPENDS api/description/* api/annotations/* api/generator/*.py)
add_custom_command(
  OUTPUT description.c contracts.c evaluators.c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/api/generator/generate.py
          ${CMAKE_CURRENT_SOURCE_DIR}/api ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_SYSTEM_PROCESSOR}
  DEPENDS ${api_inputs}
  COMMENT "Generating the API tables")

file(GLOB api_sources CONFIGURE_DEPENDS api/*.c format/*.c)
add_library(api STATIC ${api_sources} description.c contracts.c)

# The block is read through offsets from its header, which the optimiser would take for overruns.
set_source_files_properties(description.c PROPERTIES COMPILE_OPTIONS -fno-lto)

file(GLOB record_sources CONFIGURE_DEPENDS record/*.c)
add_library(record STATIC ${record_sources})
target_link_libraries(record PUBLIC api)

find_static_libraries(reading glib-2.0 libzstd jansson)
file(GLOB read_sources CONFIGURE_DEPENDS read/*.c)
add_library(read STATIC ${read_sources})
target_link_libraries(read PUBLIC api reading m)
