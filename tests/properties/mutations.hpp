// Random changes to a drawn call: those that must not change its result, and those that spoil it.
#pragma once

#include "properties/drawn_call.hpp"

namespace oprack::test {

// Gives the operands other strides and origins.
void scatter(DrawnCall& call, Device place, Random& random);

// Either of the next two functions may follow scatter().

// Lays some operands over others.
void overlap(DrawnCall& call, Random& random);
// Makes one axis of an operand reach past 2^31 elements, or 2^32, if the device has the room.
void stretch(DrawnCall& call, Device place, Random& random);

// Whether an output shares its block, so that the call may be refused.
bool may_overlap(const DrawnCall& call);

// Breaks one rule of the schema, and returns the name of the argument at fault.
std::string spoil(DrawnCall& call, Random& random);

}  // namespace oprack::test
