// Mode labels, which name axes as einsum does: as text, as lists, and in the ABI's flat form.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace oprack::core {

using Labels = std::vector<int64_t>;
using Modes = std::vector<Labels>;  // for each operand, inputs first

// Reads "cba,abc->abc" or "cba,abc:abc".
Modes parse_modes(const char* attribute, std::string_view text);
std::vector<int64_t> flatten_modes(const Modes& modes);
Modes unflatten_modes(std::span<const int64_t> items);

// Text for parse_modes(). Each label becomes a letter of its own.
std::string modes_text(const Modes& modes);

// The letter in quotes if the label is a letter's code, else the number.
std::string label_text(int64_t label);
std::string labels_text(const Labels& labels);

}  // namespace oprack::core
