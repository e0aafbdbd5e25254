"""Decoding images, deep ones included."""
