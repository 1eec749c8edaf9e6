find_static_libraries(archived_libdw libdw)
include(CheckCSourceCompiles)
get_target_property(CMAKE_REQUIRED_LIBRARIES archived_libdw INTERFACE_LINK_LIBRARIES)
check_c_source_compiles("#include <elfutils/libdwfl.h>
  int main(void) { dwfl_end(dwfl_begin(0)); }" STATIC_LIBDW_LINKS)
if(STATIC_LIBDW_LINKS)
  set(libdw archived_libdw)
else()
  # The static libdw of elfutils 0.192 lacks some of its own functions.
  message(STATUS "cutrace will need libdw.so.1 and libelf.so.1 where it runs")
  pkg_check_modules(shared_libdw REQUIRED IMPORTED_TARGET libdw libelf)
  set(libdw PkgConfig::shared_libdw)
endif()
find_static_libraries(zlib zlib)
find_library(static_iberty libiberty.a REQUIRED)
set_property(GLOBAL APPEND PROPERTY linked_archives ${static_iberty})

function(embed table pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  add_custom_command(
    OUTPUT ${table}.c
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/text/embed.py ${table}.c ${table}
            ${files}
    DEPENDS text/embed.py ${files})
endfunction()
embed(embedded_pages ${PROJECT_SOURCE_DIR}/docs/rules/*.md)
embed(embedded_helpers replay/helpers/*.inc)
embed(embedded_report output/report/page/*)

set(evaluators ${generated}/evaluators.c)
set_source_files_properties(${evaluators} PROPERTIES GENERATED ON
  COMPILE_OPTIONS "-include;analyzers/model/operations.h;-fno-lto;-g1")

file(GLOB sources CONFIGURE_DEPENDS text/*.c machine/*.c model/*.c rules/*.c replay/*.c compact/*.c
  output/*.c output/report/*.c output/export/*.c)
add_library(analyzers STATIC ${sources} ${evaluators} embedded_pages.c embedded_helpers.c
  embedded_report.c)
# A twentieth faster on long traces.
target_compile_options(analyzers PRIVATE $<$<CONFIG:RelWithDebInfo>:-O3>)
target_link_libraries(analyzers PUBLIC read kernels ${libdw} zlib ${static_iberty} m)

pkg_check_modules(babeltrace IMPORTED_TARGET babeltrace2)
if(babeltrace_FOUND)
  file(GLOB exporter CONFIGURE_DEPENDS output/export/ctf/*.c)
  add_executable(export-ctf ${exporter} ${CUTRACE_MISSING_FROM_GLIBC})
  set_target_properties(export-ctf PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cutrace)
  target_link_libraries(export-ctf PRIVATE analyzers PkgConfig::babeltrace)
  # libbabeltrace2 has the system's GLib, and must not find this program's copy.
  target_link_options(export-ctf PRIVATE LINKER:--exclude-libs,ALL ${CUTRACE_EXPORTER_LINKING})
  install(TARGETS export-ctf RUNTIME DESTINATION ${install_root}lib/cutrace)
else()
  message(STATUS "export --format ctf will be missing: it needs libbabeltrace2-dev")
endif()
