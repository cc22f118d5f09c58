#!/bin/sh
# Makes one certificate for a Dask cluster's scheduler, workers and clients, valid for a year:
#     sh make-certificates.sh FOLDER
# Whoever can read key.pem can run code on the cluster. Dask checks the signature, and not host names.
set -eu
umask 077
mkdir "${1:?Give a new folder}"
cd "$1"
openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=spectfarm -keyout key.pem -out cert.pem 2> /dev/null
cp cert.pem ca.pem
