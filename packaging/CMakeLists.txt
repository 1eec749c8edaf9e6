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

# The licences of what is linked in, from the packages that it came from.
get_property(archives GLOBAL PROPERTY linked_archives)
execute_process(COMMAND dpkg-query --search ${archives} OUTPUT_VARIABLE owners ERROR_QUIET)
string(REGEX MATCHALL "[a-z0-9.+-]+-dev" packages "${owners}")
list(REMOVE_DUPLICATES packages)
foreach(package IN LISTS packages)
  if(EXISTS /usr/share/doc/${package}/copyright)
    install(FILES /usr/share/doc/${package}/copyright
            DESTINATION ${share}/doc/cutrace/licences RENAME ${package})
  endif()
endforeach()
file(GLOB texts /usr/share/common-licenses/*GPL-[23]*)
install(FILES ${texts} DESTINATION ${share}/doc/cutrace/licences)
if(NOT packages)
  message(STATUS "The licences of the linked libraries were not found; add them before you distribute")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "cutrace developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
