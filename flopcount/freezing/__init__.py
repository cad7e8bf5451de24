"""`densenet` and `freezeout`: what FreezeOut saves, counted, predicted and measured."""
