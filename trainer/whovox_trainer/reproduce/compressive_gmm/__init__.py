"""Keriven and Gribonval, "Compressive Gaussian Mixture Estimation by Orthogonal Matching Pursuit
with Replacement", SPARS 2015: its Figures 2 to 6.
"""
