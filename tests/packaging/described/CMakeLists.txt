# A pack with no kernel of its own beyond a formula. described_test.sh builds it outside the tree.
cmake_minimum_required(VERSION 3.25)
project(mypack VERSION 0.1.0 LANGUAGES CXX)
find_package(oprack REQUIRED)

oprack_add_pack(mypack FORMULAS softsign.cpp GRAPHS lmmse.toml "more graphs/layer.toml")
