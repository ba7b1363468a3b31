cmake_minimum_required(VERSION 3.22)
project(service CXX)
find_package(samebits 0.1 REQUIRED)

add_executable(with_shared main.cc)
target_link_libraries(with_shared samebits::samebits)

add_executable(with_static main.cc)
target_link_libraries(with_static samebits::static)
