"""Reads Caffe's files, of any age, into blocks and arrays."""
