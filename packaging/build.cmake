# Everything goes under the prefix, so that an ordinary user can install. Only the .deb puts a file in /etc.
include(GNUInstallDirs)
install(TARGETS ebb-server ebb)
install(FILES packaging/ebb.conf packaging/prometheus/alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb)
install(FILES packaging/ebb.service DESTINATION lib/systemd/system)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md README.zh-CN.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)

foreach(program ebb-server ebb)
  target_link_options(${program} PRIVATE -Wl,-z,relro,-z,now)
  install(FILES packaging/completion.bash RENAME ${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  # A manual page holds its program's --help, which a cross-compiled one cannot be asked for.
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT ${program}.1
      COMMAND ${CMAKE_CURRENT_LIST_DIR}/manual.sh $<TARGET_FILE:${program}> ${PROJECT_BINARY_DIR}/${program}.1
      DEPENDS ${program} packaging/manual.sh packaging/${program}.1.in VERBATIM)
    list(APPEND manual_pages ${PROJECT_BINARY_DIR}/${program}.1)
  endif()
endforeach()
add_custom_target(manual-pages ALL DEPENDS ${manual_pages})
install(FILES ${manual_pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
