"""Learning from images: encoders, keywords, concepts and classifiers.

This is the only folder that imports torch or scikit-learn, and importing it imports neither.
"""
