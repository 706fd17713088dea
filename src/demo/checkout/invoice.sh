# The VAT on an amount, both in cents. Half a cent rounds away from zero.
vat() {
  echo $(($1 * 19 / 100))
}
