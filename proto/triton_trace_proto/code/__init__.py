"""Reads what the compiler made of a kernel from its TTGIR and its PTX or AMDGCN."""
