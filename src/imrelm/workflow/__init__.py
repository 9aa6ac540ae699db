"""The only ways in: `fitting.fit`, `updating.update` and `predicting.predict`."""
