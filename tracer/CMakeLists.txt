file(GLOB_RECURSE api_inputs CONFIGURE_DEPENDS api/libraries/* api/generator/*.py)
set(api_tables libraries.c description.c contracts.c)
list(TRANSFORM api_tables PREPEND ${generated}/)
add_custom_command(
  OUTPUT ${api_tables} ${generated}/evaluators.c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/api/generator/generate.py
          ${CMAKE_CURRENT_SOURCE_DIR}/api/libraries ${generated} ${CMAKE_SYSTEM_PROCESSOR}
  BYPRODUCTS ${generated}/tracer/api/library_ids.h
  DEPENDS ${api_inputs}
  COMMENT "Generating the API tables")
set(schema ${generated}/tracer/format/schema.h)
add_custom_command(
  OUTPUT ${schema}
  COMMAND Python3::Interpreter -B format/schema.py format/schema.txt ${schema}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS format/schema.py format/schema.txt)
add_custom_target(generated DEPENDS ${api_tables} ${schema})

file(GLOB api_sources CONFIGURE_DEPENDS api/*.c format/*.c)
add_library(api STATIC ${api_sources} ${api_tables})
add_dependencies(api generated)

# The block is read through offsets from its header, which the optimiser would take for overruns.
set_source_files_properties(${generated}/description.c PROPERTIES COMPILE_OPTIONS -fno-lto)

file(GLOB write_sources CONFIGURE_DEPENDS write/*.c)
add_library(write  STATIC ${write_sources})
target_link_libraries(write  PUBLIC api)

find_static_libraries(reading glib-2.0 libzstd jansson)
file(GLOB read_sources CONFIGURE_DEPENDS read/*.c pack/*.c)
add_library(read STATIC ${read_sources})
target_link_libraries(read PUBLIC api reading m)
