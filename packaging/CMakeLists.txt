set(pages cutrace.1 cutrace.bash cutrace.zsh)
list(TRANSFORM pages APPEND .in OUTPUT_VARIABLE templates)
add_custom_command(
  OUTPUT ${pages}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/manual.py ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:cutrace>
  DEPENDS cutrace manual.py ${templates})
add_custom_target(manual ALL DEPENDS ${pages})

set(made ${CMAKE_CURRENT_BINARY_DIR})
set(share ${install_root}share)
install(FILES ${made}/cutrace.1 DESTINATION ${share}/man/man1)
install(FILES ${made}/cutrace.bash DESTINATION ${share}/bash-completion/completions RENAME cutrace)
install(FILES ${made}/cutrace.zsh DESTINATION ${share}/zsh/site-functions RENAME _cutrace)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION ${share}/doc/cutrace)
install(DIRECTORY ../docs DESTINATION ${share}/doc/cutrace)

# The notices of what is linked in, from the packages that it came from.
option(CUTRACE_DISTRIBUTE "Fail unless every linked library's notice is found" OFF)
get_property(archives GLOBAL PROPERTY linked_archives)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/notices.py ${made}/licences ${archives}
  RESULT_VARIABLE lacks_notices ERROR_VARIABLE reason ERROR_STRIP_TRAILING_WHITESPACE)
if(NOT lacks_notices)
  install(DIRECTORY ${made}/licences DESTINATION ${share}/doc/cutrace)
elseif(CUTRACE_DISTRIBUTE)
  message(FATAL_ERROR "This build may not be distributed: ${reason}")
else()
  message(STATUS "This build is for your own use, and cpack will refuse it: ${reason}")
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "cutrace developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
