. ./invoice.sh

expect() {
  [ "$(vat "$1")" = "$2" ] && return
  echo "FAIL: the VAT on $1 is $2, not $(vat "$1")"
  exit 1
}

expect 1000 190
expect 250 48
expect -250 -48
echo "3 passed"
