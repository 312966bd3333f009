#!/bin/sh
# Deploys the classes and loads the three tables. Running it again changes only the rows that differ from the files.
set -eu
cd "$(dirname "$0")"
slotdb exec invoicing.io > /dev/null
slotdb import customers.csv --class Customer --key email --ref referrer=Customer.email
slotdb import invoices.csv --class Invoice --key number --ref customer=Customer.email
slotdb import lines.csv --class Line --key invoice,position --ref invoice=Invoice.number
