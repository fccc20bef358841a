add_executable(rank-moves rank_moves.cpp)
target_link_libraries(rank-moves PRIVATE equigraph_core)
add_dependencies(rank-moves equigraph-worker)

add_executable(count-launches count_launches.cpp)
target_link_libraries(count-launches PRIVATE equigraph_core)
add_dependencies(count-launches equigraph-worker)
