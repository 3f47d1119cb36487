"""Messages whose schemas are in a Schema Registry: Avro, Protobuf and JSON Schema in, and Avro out."""
