"""ZetaSQL, Google's analyser of BigQuery's dialect. It checks a statement's syntax, names and types."""

import ctypes
from unittest.mock import patch

import wasmtime
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet
from zetasql.core import ZetaSqlLocalService, wasm_client
from zetasql.types import LanguageOptions, ProductMode, TypeKind
from zetasql.wasi._pb2.zetasql.local_service.local_service_pb2 import AnalyzeRequest, AnalyzeResponse

# Decimals are NUMERIC, as at many sites. It allows less than FLOAT64 does.
KINDS = {"BIGINT": "INT64", "INTEGER": "INT64", "DOUBLE": "NUMERIC", "VARCHAR": "STRING", "TIMESTAMP": "DATETIME"}


def _quick_to_compile():
    config = wasmtime.Config()
    config.cranelift_opt_level, config.cache = "none", True
    config.cranelift_flag_set("regalloc_algorithm", "single_pass")
    config.max_wasm_stack = 2**21  # Code that is not optimised has large frames.
    return config


def _part(message, descriptor, *path):
    """Return one part of a serialised message. The whole of an analysed query is nested too deeply for protobuf."""
    for name in path:
        field = descriptor.fields_by_name[name]
        (message,) = (
            one.data for one in UnknownFieldSet(Empty.FromString(message)) if one.field_number == field.number
        )
        descriptor = field.message_type
    return GetMessageClass(descriptor).FromString(message)


class Analyser:
    def __init__(self):
        with patch.object(wasm_client, "Config", _quick_to_compile):
            self._client = ZetaSqlLocalService.get_instance().wasm_client
        # The package's own versions of these copy one byte at a time.
        self._client.write_bytes = lambda start, data: ctypes.memmove(self._address(start), data, len(data))
        self._client.read_bytes = lambda start, size: ctypes.string_at(self._address(start), size)
        language = LanguageOptions.maximum_features()
        language.product_mode = ProductMode.PRODUCT_EXTERNAL
        self._language = language.to_proto()

    def created(self, sql, tables):
        """Raise an error unless the statement is valid. Return the columns of the table that it creates, if any.

        `tables` maps each table's path to the kind of each of its columns.
        """
        request = AnalyzeRequest(sql_statement=sql)
        request.options.language_options.CopyFrom(self._language)
        request.options.language_options.supported_statement_kinds.extend(self._statement_kinds())
        request.simple_catalog.builtin_function_options.language_options.CopyFrom(self._language)
        for (*parents, name), columns in tables.items():
            catalog = request.simple_catalog
            for parent in parents:
                catalog = next((one for one in catalog.catalog if one.name == parent), None) or catalog.catalog.add(
                    name=parent
                )
            table = catalog.table.add(name=name)
            for column, kind in columns.items():
                table.column.add(name=column).type.type_kind = kind
        answer = self._client.call_grpc_func("ZetaSqlLocalService_Analyze", request, Empty).SerializeToString()
        if not sql.startswith("CREATE"):
            return None
        kind = (
            "resolved_create_table_as_select_stmt_node" if sql.split()[4] == "AS" else "resolved_create_table_stmt_node"
        )
        path = ("resolved_statement", "resolved_create_statement_node", "resolved_create_table_stmt_base_node", kind)
        table = _part(answer, AnalyzeResponse.DESCRIPTOR, *path, "parent")
        return {one.name: one.type.type_kind for one in table.column_definition_list}

    def _address(self, start):
        return ctypes.addressof(self._client.memory.data_ptr().contents) + start

    def _statement_kinds(self):
        kinds = self._language.DESCRIPTOR.fields_by_name["supported_statement_kinds"].enum_type.values_by_name
        return [
            kinds[f"RESOLVED_{one}_STMT"].number
            for one in ("QUERY", "INSERT", "CREATE_TABLE", "CREATE_TABLE_AS_SELECT")
        ]


def kind_of(duckdb_type):
    return int(TypeKind[f"TYPE_{KINDS.get(str(duckdb_type), duckdb_type)}"])
