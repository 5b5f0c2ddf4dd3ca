"""Checks karafka's bytes against Confluent's Python client, in both directions.

    pip install 'confluent-kafka[avro,json,protobuf,schemaregistry]' grpcio-tools
    python golden.py

It rewrites golden.json with what that client's serializers write and what its registry holds. Then
it has the client's deserializers read `ours` in that file, which the tests compare with what
karafka writes.
"""

import json
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

import grpc_tools.protoc
from confluent_kafka import version
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

HERE = Path(__file__).parent
GOLDEN = HERE / "golden.json"
Json = dict[str, Any]


def compile_protos() -> Any:
    folder = tempfile.mkdtemp()
    google = Path(grpc_tools.protoc.__file__).parent / "_proto"
    files = ["shipping.proto", "common/money.proto"]
    assert grpc_tools.protoc.main(["", f"-I{HERE}", f"-I{google}", f"--python_out={folder}", *files]) == 0
    sys.path.insert(0, folder)
    return __import__("shipping_pb2")


def with_reference(client: Any, file: str, kind: str, name: str, referred: str) -> Schema:
    client.register_schema(name, Schema((HERE / referred).read_text(), kind))
    return Schema((HERE / file).read_text(), kind, [SchemaReference(name, name, 1)])


def parts(client: Any, conf: Json) -> dict[tuple[str, str], tuple[Any, Any, Any]]:
    """For each topic's key and payload: a value, its serializer and its deserializer."""
    shipping = compile_protos()
    label, parcel = shipping.Label, shipping.Shipment.Parcel
    order = with_reference(client, "order.avsc", "AVRO", "shop.Money", "money.avsc")
    refund = with_reference(client, "refund.json", "JSON", "money.json", "money.json")
    total = {"cents": 1250, "currency": "PLN"}
    return {
        ("orders", "key"): (
            {"name": "ada lovelace"},
            AvroSerializer(client, (HERE / "customer.avsc").read_text(), conf=conf),
            AvroDeserializer(client),
        ),
        ("orders", "payload"): (
            {"id": 7, "total": total, "tags": ["tea"], "signature": b"\0\xff", "note": "zażółć"},
            AvroSerializer(client, order, conf=conf),
            AvroDeserializer(client),
        ),
        ("parcels", "key"): (
            label(code="PL-0001"),
            ProtobufSerializer(label, client, conf),
            ProtobufDeserializer(label, {}),
        ),
        ("parcels", "payload"): (
            parcel(grams=900, postage={"cents": 499}),
            ProtobufSerializer(parcel, client, conf),
            ProtobufDeserializer(parcel, {}),
        ),
        ("refunds", "key"): (-7, lambda it, _: struct.pack(">q", it), lambda it, _: struct.unpack(">q", it)[0]),
        ("refunds", "payload"): (
            {"order": 7, "amount": {"cents": 450}},
            JSONSerializer(refund, client, conf=conf),
            JSONDeserializer(refund, schema_registry_client=client),
        ),
    }


def context(topic: str, part: str, headers: list[tuple[str, bytes]]) -> SerializationContext:
    return SerializationContext(topic, MessageField.KEY if part == "key" else MessageField.VALUE, headers)


def stored(client: Any) -> tuple[Json, Json]:
    """The registry's answers by their requests, and the id and the GUID of each subject."""
    answers: Json = {}
    subjects: Json = {}
    for subject in sorted(client.get_subjects()):
        found = client.get_latest_version(subject)
        body, quoted = found.schema.to_dict(), subject.replace("/", "%2F")
        answers[f"GET /schemas/ids/{found.schema_id}"] = body
        answers[f"GET /schemas/guids/{found.guid}"] = body
        answers[f"GET /subjects/{quoted}/versions/{found.version}"] = body
        answers[f"POST /subjects/{quoted}"] = {"id": found.schema_id, "guid": found.guid, "version": found.version}
        subjects[found.guid] = subject
    return answers, subjects


def main() -> None:
    old: Json = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    client = SchemaRegistryClient.new_client({"url": "mock://golden"})
    theirs: Json = {}
    for form, conf in [("prefix", {}), ("header", {"schema.id.serializer": header_schema_id_serializer})]:
        for (topic, part), (value, serializer, _) in parts(client, conf).items():
            record = theirs.setdefault(f"{topic} {form}", {"headers": {}})
            headers: list[tuple[str, bytes]] = []
            record[part] = serializer(value, context(topic, part, headers)).hex()
            record["headers"].update({name: data.hex() for name, data in headers})
    answers, subjects = stored(client)

    # The mock makes up its GUIDs, so those of the last run are replaced with this run's.
    ours = json.dumps(old.get("ours", {}))
    for guid, subject in subjects.items():
        former = old.get("registry", {}).get(f"POST /subjects/{subject}", {}).get("guid", guid)
        ours = ours.replace(former.replace("-", ""), guid.replace("-", ""))
    golden = {"client": f"confluent-kafka {version()}", "theirs": theirs, "ours": json.loads(ours), "registry": answers}
    GOLDEN.write_text(json.dumps(golden, indent=1, sort_keys=True) + "\n")

    for name, record in json.loads(ours).items():
        headers = [(header, bytes.fromhex(data)) for header, data in record["headers"].items()]
        for (topic, part), (value, _, deserializer) in parts(client, {}).items():
            if name.startswith(topic):
                read = deserializer(bytes.fromhex(record[part]), context(topic, part, headers))
                assert read == value, (name, part, read)
                print(f"{name}, {part}: read")


if __name__ == "__main__":
    main()
