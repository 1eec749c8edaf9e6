file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
add_library(shim SHARED ${sources})
set_target_properties(shim PROPERTIES OUTPUT_NAME cutrace)
target_link_libraries(shim PRIVATE record kernels ${CMAKE_DL_LIBS})
target_link_options(shim PRIVATE
  -static-libgcc LINKER:--exclude-libs,ALL LINKER:-z,defs LINKER:-z,now LINKER:-z,initfirst)
install(TARGETS shim LIBRARY DESTINATION lib)
