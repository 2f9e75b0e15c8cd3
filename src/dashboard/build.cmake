file(GLOB page_files CONFIGURE_DEPENDS src/dashboard/page/*)
add_custom_command(OUTPUT page_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=page_files.c -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${page_files} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  VERBATIM)
target_sources(ebb-core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_files.c)
