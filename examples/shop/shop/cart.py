"""A shopping cart."""

from shop.tax import with_tax


class Cart:
    def __init__(self):
        self.lines = []

    def add(self, name, cents, category="other", quantity=1):
        self.lines.append((name, cents, category, quantity))

    def count(self):
        """The number of items in the cart."""
        return sum(quantity for _, _, _, quantity in self.lines)

    def total(self):
        """What the customer pays, tax included."""
        return sum(with_tax(cents * quantity, category) for _, cents, category, quantity in self.lines)
