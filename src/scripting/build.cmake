# Debian's lua-cjson is an ordinary shared library, whose calls into Lua are answered by LuaJIT.
find_library(LUA_CJSON NAMES lua5.1-cjson liblua5.1-cjson.so.0)
if(NOT LUA_CJSON AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "liblua5.1-cjson.so.0 was not found: install lua-cjson")
elseif(LUA_CJSON)
  target_link_libraries(ebb-core PUBLIC ${LUA_CJSON})
endif()

pkg_check_modules(DIGESTS REQUIRED IMPORTED_TARGET libmd)
target_link_libraries(ebb-core PUBLIC PkgConfig::DIGESTS)
