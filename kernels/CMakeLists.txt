add_library(kernels STATIC embed.S)
set_source_files_properties(embed.S PROPERTIES
  OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx;${CMAKE_CURRENT_SOURCE_DIR}/mark.ptx")
