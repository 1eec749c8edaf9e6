cmake_minimum_required(VERSION 3.18)
project(cutrace VERSION 0.1.0 LANGUAGES C ASM)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "cutrace supports Linux on x86-64")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
option(CUTRACE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
option(CMAKE_INTERPROCEDURAL_OPTIMIZATION "Optimise across files" ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the layout of an installation, so the launcher finds the shim in either.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${CUTRACE_WERROR}>:-Werror>)
# Every x86-64 processor that has no PREFETCHW takes it for no operation.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-mprfchw>)
# GCC 11 takes nested designated initialisers for incomplete ones.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 12)
  add_compile_options(-Wno-missing-field-initializers)
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
find_package(PkgConfig REQUIRED)

# The command links its libraries statically, so that an installation can be copied to a cluster
# that has none of them.
function(find_static_libraries target)
  pkg_check_modules(${target} REQUIRED ${ARGN})
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIRS})
  foreach(name IN LISTS ${target}_STATIC_LIBRARIES)
    if(name MATCHES "^(m|dl|rt|pthread|atomic)$")
      target_link_libraries(${target} INTERFACE ${name})
    else()
      find_library(static_${name} lib${name}.a HINTS ${${target}_STATIC_LIBRARY_DIRS} REQUIRED)
      target_link_libraries(${target} INTERFACE ${static_${name}})
    endif()
  endforeach()
endfunction()

add_subdirectory(kernels)
add_subdirectory(tracer)
add_subdirectory(shim)
add_subdirectory(analyzers)
add_subdirectory(tests)
