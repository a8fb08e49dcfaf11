package aio

import "sallyport/api/aiotypes"

// FileReadRequest is the body of POST /v1/file/read.
type FileReadRequest struct {
	File      string `json:"file"`
	StartLine *int   `json:"start_line,omitempty"` // counted from 0
	EndLine   *int   `json:"end_line,omitempty"`   // exclusive
	Sudo      bool   `json:"sudo,omitempty"`
}

// FileReadResult answers a FileReadRequest.
type FileReadResult struct {
	Content string `json:"content"`
	File    string `json:"file"`
}

// The encodings of FileWriteRequest.Content.
const (
	EncodingUTF8   = "utf-8"
	EncodingBase64 = "base64"
	EncodingRaw    = "raw"
)

// FileWriteRequest is the body of POST /v1/file/write.
type FileWriteRequest struct {
	File            string `json:"file"`
	Content         string `json:"content"`
	Encoding        string `json:"encoding,omitempty"` // default EncodingUTF8
	Append          bool   `json:"append,omitempty"`
	LeadingNewline  bool   `json:"leading_newline,omitempty"`
	TrailingNewline bool   `json:"trailing_newline,omitempty"`
	Sudo            bool   `json:"sudo,omitempty"`
}

// FileWriteResult answers a FileWriteRequest.
type FileWriteResult struct {
	File         string `json:"file"`
	BytesWritten int64  `json:"bytes_written"`
}

// FileReplaceRequest is the body of POST /v1/file/replace.
type FileReplaceRequest struct {
	File   string `json:"file"`
	OldStr string `json:"old_str"`
	NewStr string `json:"new_str"`
	Sudo   bool   `json:"sudo,omitempty"`
}

// FileReplaceResult answers a FileReplaceRequest.
type FileReplaceResult struct {
	File          string `json:"file"`
	ReplacedCount int    `json:"replaced_count"`
}

// FileSearchRequest is the body of POST /v1/file/search.
type FileSearchRequest struct {
	File  string `json:"file"`
	Regex string `json:"regex"`
	Sudo  bool   `json:"sudo,omitempty"`
}

// FileSearchResult answers a FileSearchRequest.
type FileSearchResult struct {
	File        string   `json:"file"`
	Matches     []string `json:"matches"`
	LineNumbers []int    `json:"line_numbers"`
}

// FileFindRequest is the body of POST /v1/file/find.
type FileFindRequest struct {
	Path string `json:"path"`
	Glob string `json:"glob"`
}

// FileFindResult answers a FileFindRequest.
type FileFindResult struct {
	Path  string   `json:"path"`
	Files []string `json:"files"`
}

// FileGrepRequest is the body of POST /v1/file/grep.
type FileGrepRequest struct {
	Path            string   `json:"path"`
	Pattern         string   `json:"pattern"`
	Include         []string `json:"include,omitempty"`
	Exclude         []string `json:"exclude,omitempty"`
	CaseInsensitive bool     `json:"case_insensitive,omitempty"`
	FixedStrings    bool     `json:"fixed_strings,omitempty"`
	ContextBefore   int      `json:"context_before,omitempty"` // 0 to 20
	ContextAfter    int      `json:"context_after,omitempty"`  // 0 to 20
	MaxResults      *int     `json:"max_results,omitempty"`    // 1 to 10,000; default 500
	MaxFileSize     string   `json:"max_file_size,omitempty"`  // default "1M"
	Multiline       bool     `json:"multiline,omitempty"`
	Offset          int      `json:"offset,omitempty"`    // matches to skip
	Type            string   `json:"type,omitempty"`      // a ripgrep file type, such as "py"
	Recursive       *bool    `json:"recursive,omitempty"` // default true
}

// FileGrepResult answers a FileGrepRequest.
type FileGrepResult struct {
	Path          string               `json:"path"`
	Pattern       string               `json:"pattern"`
	Matches       []aiotypes.GrepMatch `json:"matches"`
	MatchCount    int                  `json:"match_count"`
	FilesSearched int                  `json:"files_searched"`
	FilesMatched  int                  `json:"files_matched"`
	Truncated     bool                 `json:"truncated"`
}

// FileGlobRequest is the body of POST /v1/file/glob.
type FileGlobRequest struct {
	Path            string   `json:"path"`
	Pattern         string   `json:"pattern"`
	Exclude         []string `json:"exclude,omitempty"`
	IncludeHidden   bool     `json:"include_hidden,omitempty"`
	FilesOnly       *bool    `json:"files_only,omitempty"`       // default true
	IncludeMetadata *bool    `json:"include_metadata,omitempty"` // default true
	MaxResults      *int     `json:"max_results,omitempty"`      // 1 to 50,000; default 5,000
	SortBy          string   `json:"sort_by,omitempty"`          // default "path"
	SortDesc        bool     `json:"sort_desc,omitempty"`
}

// FileGlobResult answers a FileGlobRequest.
type FileGlobResult struct {
	Path       string              `json:"path"`
	Pattern    string              `json:"pattern"`
	Files      []aiotypes.FileInfo `json:"files"`
	TotalCount int                 `json:"total_count"`
	Truncated  bool                `json:"truncated"`
}

// FileListRequest is the body of POST /v1/file/list.
type FileListRequest struct {
	Path               string   `json:"path"`
	Recursive          bool     `json:"recursive,omitempty"`
	ShowHidden         *bool    `json:"show_hidden,omitempty"` // default true
	FileTypes          []string `json:"file_types,omitempty"`  // extensions, such as ".py"
	MaxDepth           *int     `json:"max_depth,omitempty"`
	IncludeSize        *bool    `json:"include_size,omitempty"` // default true
	IncludePermissions bool     `json:"include_permissions,omitempty"`
	SortBy             string   `json:"sort_by,omitempty"` // default "name"
	SortDesc           bool     `json:"sort_desc,omitempty"`
}

// FileListResult answers a FileListRequest.
type FileListResult struct {
	Path           string              `json:"path"`
	Files          []aiotypes.FileInfo `json:"files"`
	TotalCount     int                 `json:"total_count"`
	DirectoryCount int                 `json:"directory_count"`
	FileCount      int                 `json:"file_count"`
}

// FileUploadResult answers POST /v1/file/upload, a multipart form with the
// fields "file" and "path".
type FileUploadResult struct {
	FilePath string `json:"file_path"`
	FileSize int64  `json:"file_size"`
	Success  bool   `json:"success"`
}

// EditorRequest is the body of POST /v1/file/str_replace_editor, without the
// fields for office documents.
type EditorRequest struct {
	Command     string  `json:"command"` // view, create, str_replace, insert or undo_edit
	Path        string  `json:"path"`
	FileText    *string `json:"file_text,omitempty"`
	OldStr      *string `json:"old_str,omitempty"`
	NewStr      *string `json:"new_str,omitempty"`
	InsertLine  *int    `json:"insert_line,omitempty"`
	ViewRange   []int   `json:"view_range,omitempty"`
	ReplaceMode string  `json:"replace_mode,omitempty"` // ALL, FIRST or LAST; default: the only match
}

// EditorResult answers an EditorRequest.
type EditorResult struct {
	Output     string  `json:"output"`
	Error      string  `json:"error,omitempty"`
	Path       string  `json:"path"`
	PrevExist  bool    `json:"prev_exist"`
	OldContent *string `json:"old_content,omitempty"`
	NewContent *string `json:"new_content,omitempty"`
}
