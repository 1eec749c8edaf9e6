find_static_libraries(inspecting libdw)
find_library(static_iberty libiberty.a REQUIRED)

# `explain` prints the manual's own pages.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/rules/*.md)
add_custom_command(
  OUTPUT pages.c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/cli/embed_pages.py pages.c ${pages}
  DEPENDS cli/embed_pages.py ${pages}
  COMMENT "Embedding the rules' pages")

file(GLOB sources CONFIGURE_DEPENDS text/*.c machine/*.c model/*.c rules/*.c views/*.c)
add_library(analyzers STATIC ${sources})
target_link_libraries(analyzers PUBLIC read inspecting ${static_iberty} m)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(cutrace ${commands} pages.c)
target_compile_definitions(cutrace PRIVATE CUTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cutrace PRIVATE analyzers ${CMAKE_DL_LIBS})
install(TARGETS cutrace RUNTIME DESTINATION bin)
