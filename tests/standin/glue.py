"""Glue's catalog: the tables and partitions that `verify --table` asks for."""

from .cloud import Cloud, json_response


def no_such_table():
    return json_response({"__type": "EntityNotFoundException", "Message": "Table not found"}, 400)


class Catalog(Cloud):
    PAGE = 1000

    def __init__(self):
        super().__init__()
        self.tables, self.partitions = {}, {}  # by `database.name`

    def add_table(self, name, location, partitions=(), **fields):
        """`partitions` are their locations. `fields` replace those of Glue's Table."""
        database, _, table = name.partition(".")
        self.partitions[name] = list(partitions)
        self.tables[name] = {
            "DatabaseName": database,
            "Name": table,
            "TableType": "EXTERNAL_TABLE",
            "StorageDescriptor": {"Location": location},
            "PartitionKeys": [{"Name": "p", "Type": "string"}] if partitions else [],
            "Parameters": {},
            **fields,
        }

    def GetTable(self, args):
        table = self.tables.get(f"{args['DatabaseName']}.{args['Name']}".lower())
        return json_response({"Table": table}) if table else no_such_table()

    def GetPartitions(self, args):
        locations = self.partitions.get(f"{args['DatabaseName']}.{args['TableName']}".lower())
        if locations is None:
            return no_such_table()
        segment = args.get("Segment", {"SegmentNumber": 0, "TotalSegments": 1})
        numbered = list(enumerate(locations))[segment["SegmentNumber"] :: segment["TotalSegments"]]
        start = int(args.get("NextToken", 0))
        end = start + min(args.get("MaxResults", self.PAGE), self.PAGE)
        page = [{"Values": [str(n)], "StorageDescriptor": {"Location": uri}} for n, uri in numbered[start:end]]
        return json_response({"Partitions": page, **({"NextToken": str(end)} if end < len(numbered) else {})})
