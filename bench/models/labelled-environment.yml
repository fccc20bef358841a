# For sentiment.py: NLTK's corpora, among them "Pros and Cons", which Ganapathibhotla and Liu collected and labelled.
channels: [conda-forge]
dependencies:
  - nltk_data
